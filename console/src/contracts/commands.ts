// A run, as it would be started without the console. `input` is JSON.
import { stringify } from "yaml";
import { revealed } from "../text/json.ts";

/** For bash, zsh and fish alike. Fish reads a backslash within quotes, so each stands outside them. */
const quoted = (text: string): string => `'${text.replace(/['\\]/g, (found) => `'\\${found}'`)}'`;

export const asCommand = (namespace: string, contract: string, input: string): string =>
  `procfab -n ${namespace} run ${contract} --input=${quoted(revealed(input))}`;

const withEveryDigit = (_: string, value: unknown, { source = "" }: { source?: string } = {}): unknown =>
  /^-?\d+$/.test(source) ? BigInt(source) : value;

/** Kubernetes reads YAML 1.1, in which `no` and `on` are not strings. */
export function asManifest(namespace: string, contract: string, input: string): string {
  const manifest = {
    apiVersion: "procfab.dev/v1alpha1",
    kind: "AgentProcess",
    metadata: { generateName: `${contract.slice(0, 50)}-`, namespace },
    spec: { contract, input: JSON.parse(input, withEveryDigit) },
  };
  return `# kubectl create -f -\n${stringify(manifest, { compat: "yaml-1.1" })}`;
}
