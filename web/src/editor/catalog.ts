import type { PrometheusClient } from "@prometheus-io/codemirror-promql";
import { get, type Metadata } from "../api";
import { minute } from "../format";
import { selector } from "../promql";

const limit = "10000";

/** The names and values that completion offers. What cannot be had, as for a half-typed selector, is empty. */
export class Catalog implements PrometheusClient {
  private readonly recent = new Map<string, Promise<unknown>>();

  private async lookUp<Data>(path: string, match: string, empty: Data): Promise<Data> {
    const key = `${path} ${match}`;
    if (!this.recent.has(key)) {
      const answer = get<Data>(path, match ? { "match[]": match, limit } : { limit });
      this.recent.set(
        key,
        answer.then(
          ({ data }) => data,
          () => empty,
        ),
      );
      setTimeout(() => this.recent.delete(key), minute);
    }
    return this.recent.get(key) as Promise<Data>;
  }

  labelsOf(match: string): Promise<string[]> {
    return this.lookUp("labels", match, []);
  }

  labelNames(metric?: string): Promise<string[]> {
    return this.labelsOf(metric ? selector(metric) : "");
  }

  labelValues(label: string, metric?: string): Promise<string[]> {
    return this.lookUp(`label/${encodeURIComponent(label)}/values`, metric ? selector(metric) : "", []);
  }

  metricNames(): Promise<string[]> {
    return this.labelValues("__name__");
  }

  /** With a prototype, a metric called "constructor" would seem to have metadata. */
  async metricMetadata(): Promise<Metadata> {
    return Object.assign(Object.create(null), await this.lookUp("metadata", "", {}));
  }

  // Completion calls neither of these.
  series = async () => [];
  flags = async () => ({});
}
