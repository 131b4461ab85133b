// What to do next, for the reasons whose message is the worker's own and so names no remedy.
export const REMEDIES: Record<string, string> = {
  WorkerError: "Read its logs, mend the worker or its input, and retry. For passing faults, set `failure.retries`.",
  ContractViolated: "Read its rejected answers. Then make the task or the check's message clearer, and retry.",
  ReviewRejected: "Read its rejected answers and the reviewer's feedback. Then mend the task or the input, and retry.",
  ReviewFailed: "Choose its reviewer in the tree, to see why that failed.",
  InvalidInput: "Compare its input with the contract's schema, and start a new run.",
};
