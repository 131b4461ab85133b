// A real OIDC provider for the tests, set up by the JSON in $SETTINGS. Whoever names an account is signed in as it.
// It has pages of its own, since the library's load a font from the internet.
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { issuer, host, port, tls, keys, clients, accounts, clientAuthMethods } = JSON.parse(process.env.SETTINGS);

const PAGE = `<!doctype html><html lang="en"><title>Provider</title><link rel="icon" href="data:,">
<form method="post"><label>Account <input name="account"></label> <button>Continue</button></form>`;

const provider = new Provider(issuer, {
  clients,
  ...(clientAuthMethods && { clientAuthMethods }),
  jwks: { keys },
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  features: { devInteractions: { enabled: false }, rpInitiatedLogout: { enabled: false } },
  pkce: { required: () => true },
  ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  renderError: (context, error) => void (context.body = error),
});

provider.use(async (context, next) => {
  if (!context.path.startsWith("/interaction/")) return next();
  const { req, res } = context;
  const { params } = await provider.interactionDetails(req, res);
  if (context.method === "GET") return void (context.body = PAGE);
  const accountId = new URLSearchParams(await text(req)).get("account");
  let result = { error: "access_denied" };
  if (Object.hasOwn(accounts, accountId)) {
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    result = { login: { accountId }, consent: { grantId: await grant.save() } };
  }
  context.status = 303;
  context.redirect(await provider.interactionResult(req, res, result));
});

const server = tls ? https.createServer(tls, provider.callback()) : http.createServer(provider.callback());
server.listen(port, host, () => console.log("listening"));
