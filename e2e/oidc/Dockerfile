# A real OIDC provider, for the tests.
ARG NODE_BASE=node:22-slim
FROM ${NODE_BASE}
WORKDIR /provider
COPY e2e/oidc/.npmrc e2e/oidc/package.json e2e/oidc/package-lock.json ./
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export NODE_EXTRA_CA_CERTS=/run/secrets/ca; fi \
 && npm ci --no-update-notifier --cache /tmp/npm && rm -rf /tmp/npm
COPY e2e/oidc/server.js ./
USER 65532:65532
CMD ["node", "server.js"]
