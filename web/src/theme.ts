import { Store } from "./store";

const key = "rollcall.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const system = () => (prefersDark.matches ? "dark" : "light");

export const theme = new Store(localStorage.getItem(key) ?? system());
theme.follow((name) => {
  document.documentElement.dataset.theme = name;
});
prefersDark.addEventListener("change", () => theme.set(localStorage.getItem(key) ?? system()));

/** Switching back to the system's theme follows the system again. */
export function toggleTheme(): void {
  const next = theme.value === "dark" ? "light" : "dark";
  if (next === system()) localStorage.removeItem(key);
  else localStorage.setItem(key, next);
  theme.set(next);
}
