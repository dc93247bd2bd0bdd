import { useEffect, useState } from "preact/hooks";

/** While it is pending, the value is that of the load before. */
export interface Loading<T> {
  pending: boolean;
  value?: T;
  error?: Error;
}

/** Loads again whenever the inputs change, and cancels the load before. */
export function useLoad<T>(load: (signal: AbortSignal) => Promise<T>, inputs: unknown[]): Loading<T> {
  const [state, setState] = useState<Loading<T>>({ pending: true });
  useEffect(() => {
    const controller = new AbortController();
    const settle = (outcome: Partial<Loading<T>>) => controller.signal.aborted || setState({ ...outcome, pending: false });
    setState(({ value }) => ({ value, pending: true }));
    load(controller.signal).then(
      (value) => settle({ value }),
      (error: Error) => settle({ error }),
    );
    return () => controller.abort();
  }, inputs);
  return state;
}
