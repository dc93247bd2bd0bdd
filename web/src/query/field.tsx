import { useLayoutEffect, useRef } from "preact/hooks";
import { formatDuration, formatTime, parseDuration } from "../format";

interface FieldType {
  name: string;
  format: (millis: number) => string;
  parse: (text: string) => number | undefined;
  advice: string;
}

export const duration: FieldType = {
  name: "duration",
  format: formatDuration,
  parse: parseDuration,
  advice: "Give a duration such as 90s, 1h30m or 7d",
};

export const time: FieldType = {
  name: "time",
  format: formatTime,
  // A date alone would be read as UTC.
  parse: (text) => Date.parse(text.replace(/^\d{4}-\d\d-\d\d$/, "$& 00:00").replace(" ", "T")) || undefined,
  advice: "Give a time such as 2015-03-24 14:00, or nothing for now",
};

interface Props {
  label: string;
  type: FieldType;
  value?: number;
  placeholder?: string;
  onChange: (millis: number | undefined) => void;
}

/** Reports what was typed once it is entered. An empty field is undefined. */
export function Field({ label, type, value, placeholder, onChange }: Props) {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (!input.current) return;
    input.current.value = value === undefined ? "" : type.format(value);
    input.current.setCustomValidity("");
  }, [value, type]);
  const entered = (field: HTMLInputElement) => {
    const text = field.value.trim();
    const millis = type.parse(text);
    field.setCustomValidity(text === "" || millis !== undefined ? "" : type.advice);
    if (field.reportValidity()) onChange(millis);
  };
  return (
    <label class={`field ${type.name}`}>
      {label}
      <input ref={input} placeholder={placeholder} spellcheck={false} onChange={(event) => entered(event.currentTarget)} />
    </label>
  );
}
