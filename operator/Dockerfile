# From the repository's root: docker build -f operator/Dockerfile .
ARG BASE=python:3.12-slim
ARG NODE_BASE=node:22-slim

# The console's files are the same on every platform, so they are built on the builder's own.
# The optional secret is a CA bundle, for networks that inspect TLS.
FROM --platform=${BUILDPLATFORM} ${NODE_BASE} AS console
WORKDIR /console
COPY console/.npmrc console/package.json console/package-lock.json ./
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export NODE_EXTRA_CA_CERTS=/run/secrets/ca; fi \
 && npm ci --omit=dev --no-update-notifier
COPY console ./
RUN npm run build --no-update-notifier && chmod -R a+rX dist

FROM ${BASE}

# The base image has no bytecode, and a read-only root could not keep any.
RUN python3 -m compileall -q -j0 -x '/(tests?|lib2to3|site-packages)/' \
      "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && python3 -m venv /opt/venv \
 && /opt/venv/bin/pip uninstall --quiet --yes setuptools
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1

# The package is installed empty and editable, so that an edit to the source leaves this layer cached.
COPY constraints.txt operator/pyproject.toml /opt/procfab/
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && mkdir -p /opt/procfab/src/procfab \
 && touch /opt/procfab/src/procfab/__init__.py \
 && pip install --quiet --no-cache-dir --disable-pip-version-check \
      --constraint /opt/procfab/constraints.txt --editable /opt/procfab

COPY --from=console /console/dist /opt/console/dist
COPY operator/src /opt/procfab/src
RUN chmod -R a+rX /opt/procfab && python3 -m compileall -q /opt/procfab/src

# With a fixed threshold, glibc gives a large buffer back when it is freed. Otherwise its heap stays at its peak.
ENV MALLOC_MMAP_THRESHOLD_=1048576
# It would then also shrink its heap after each piece of a stream, and fault the same pages in for the next.
ENV MALLOC_TRIM_THRESHOLD_=4194304

USER 65532:65532
ENTRYPOINT ["procfab-operator"]
