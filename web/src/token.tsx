import { useEffect, useRef, useState } from "preact/hooks";
import { Store, useStore } from "./store";
import { Icon } from "./ui/icon";

const key = "rollcall.token";

export const token = new Store(sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? "");

function keepToken(secret: string, remember: boolean): void {
  sessionStorage.removeItem(key);
  localStorage.removeItem(key);
  if (secret) (remember ? localStorage : sessionStorage).setItem(key, secret);
  token.set(secret);
}

export function TokenForm({ onDone }: { onDone?: () => void }) {
  const [secret, setSecret] = useState("");
  const [remember, setRemember] = useState(false);
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), []);
  const finish = (value: string) => {
    keepToken(value, remember);
    onDone?.();
  };
  return (
    <form
      class="token-form"
      onSubmit={(event) => {
        event.preventDefault();
        finish(secret.trim());
      }}
    >
      <label>
        Token
        <input
          ref={input}
          type="password"
          required
          pattern="\s*[!-~]+\s*"
          title="One word of printable ASCII"
          autocomplete="off"
          value={secret}
          onInput={(event) => setSecret(event.currentTarget.value)}
        />
      </label>
      <label class="check">
        <input type="checkbox" checked={remember} onChange={(event) => setRemember(event.currentTarget.checked)} />
        Remember it after this tab is closed
      </label>
      <div class="row">
        <button type="submit" class="primary">
          Use token
        </button>
        {token.value && (
          <button type="button" onClick={() => finish("")}>
            Forget the present one
          </button>
        )}
      </div>
    </form>
  );
}

export function TokenButton() {
  const held = useStore(token) !== "";
  const dialog = useRef<HTMLDialogElement>(null);
  const [open, setOpen] = useState(false);
  const close = () => dialog.current?.close();
  const show = () => {
    dialog.current?.showModal();
    setOpen(true);
  };
  const label = held ? "Change the token" : "Give a token";
  return (
    <>
      <button type="button" class={held ? "quiet on" : "quiet"} aria-label={label} title={label} onClick={show}>
        <Icon name="key" />
      </button>
      <dialog ref={dialog} class="card" aria-label="Access" onClose={() => setOpen(false)}>
        <header>
          <h2>Access</h2>
          <button type="button" class="quiet" aria-label="Close" onClick={close}>
            <Icon name="close" />
          </button>
        </header>
        <p class="muted">The page needs the read scope. The token stays in this browser, and is never part of a link.</p>
        {open && <TokenForm onDone={close} />}
      </dialog>
    </>
  );
}
