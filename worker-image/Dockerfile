# From the repository's root: docker build -f worker-image/Dockerfile .
ARG BASE=python:3.12-slim
FROM ${BASE}

# The base image has no bytecode, and compiling the standard library at every start doubles the time of imports.
RUN python3 -m compileall -q -j0 -x '/(tests?|lib2to3|site-packages)/' \
      "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
 && python3 -m venv /opt/venv \
 && /opt/venv/bin/pip uninstall --quiet --yes setuptools
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1

# For `context.repositories` and the agent's shell. Nothing of it is read at a start.
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends git >/dev/null \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

# The package is installed empty and editable, so that an edit to the source leaves this layer cached.
# The optional secret is a CA bundle, for networks that inspect TLS.
COPY constraints.txt worker-image/pyproject.toml /opt/procfab/
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
 && mkdir -p /opt/procfab/src/procfab_worker \
 && touch /opt/procfab/src/procfab_worker/__init__.py \
 && pip install --quiet --no-cache-dir --disable-pip-version-check \
      --constraint /opt/procfab/constraints.txt --editable /opt/procfab

COPY worker-image/src /opt/procfab/src
RUN chmod -R a+rX /opt/procfab && python3 -m compileall -q /opt/procfab/src \
 && echo worker:x:65532:65532::/home/worker:/usr/sbin/nologin >>/etc/passwd

USER 65532:65532
ENTRYPOINT ["procfab-worker"]
