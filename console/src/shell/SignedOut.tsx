import { useGet } from "../api/hooks.ts";
import { Await, Failure } from "../parts/States.tsx";
import { withQuery } from "../text/urls.ts";
import { place, useTitle } from "./location.ts";

const ERRORS = new Map([
  ["denied", "Your identity provider did not let you in."],
  ["expired", "The sign-in took too long, or began in another browser. Try again."],
  ["refused", "Your identity provider's answer was not accepted. The operator's log says why."],
  ["unavailable", "Your identity provider cannot be reached. Try again."],
]);

export function SignedOut() {
  useTitle("Sign in");
  const options = useGet<{ oidc: boolean }>("auth/options");
  const { namespace, query } = place.value;
  const next = namespace === "signed-out" ? undefined : location.hash;
  return (
    <main class="centered">
      <div class="card welcome">
        <img src="icon.svg" alt="" width="48" height="48" />
        <h1>Process Fabric</h1>
        <Failure message={ERRORS.get(query.error ?? "")} />
        <Await loaded={options}>
          {({ oidc }) =>
            oidc ? (
              <>
                <p class="muted">Follow your team's agents, and decide what they wait for.</p>
                <a class="button primary" href={withQuery("../auth/login", { next })}>
                  Sign in
                </a>
              </>
            ) : (
              <p class="muted">
                You are not signed in. Run <code>procfab ui</code> to open the console with your kubeconfig, or have an
                administrator set <code>auth.oidc</code> in the chart.
              </p>
            )
          }
        </Await>
      </div>
    </main>
  );
}
