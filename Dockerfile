FROM python:3.15-slim-trixie AS package
COPY . /source
RUN python3 -m venv /opt/theoremsmith && /opt/theoremsmith/bin/pip install --no-cache-dir "/source[scale]"

FROM python:3.15-slim-trixie
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/*
# Only elan itself is in the image. Each toolchain is downloaded into the cache volume when a repository first pins it.
RUN export ELAN_HOME=/tmp/elan \
    && curl -fsSL https://elan.lean-lang.org/elan-init.sh | sh -s -- -y --no-modify-path --default-toolchain none \
    && install /tmp/elan/bin/elan /usr/local/bin/ \
    && rm -rf /tmp/elan

# Oddish's CLI is large and needs Python 3.14, so it is installed only when ODDISH_VERSION is set.
ARG ODDISH_VERSION=""
# hadolint ignore=DL3013
RUN if [ -n "$ODDISH_VERSION" ]; then \
        pip install --no-cache-dir uv \
        && UV_TOOL_DIR=/opt/oddish UV_TOOL_BIN_DIR=/usr/local/bin UV_PYTHON_INSTALL_DIR=/opt/oddish-python \
            uv tool install --no-cache --python 3.14 "oddish==$ODDISH_VERSION"; \
    fi

COPY --from=package /opt/theoremsmith /opt/theoremsmith
RUN ln -s /opt/theoremsmith/bin/theoremsmith /usr/local/bin/ \
    && useradd --create-home --uid 1000 --shell /bin/bash smith \
    && install -d -o smith -g smith -m 700 /data /cache

ENV THEOREMSMITH_DATA=/data THEOREMSMITH_CACHE=/cache ELAN_HOME=/cache/elan THEOREMSMITH_HOST=0.0.0.0 PORT=8000
USER 1000
WORKDIR /home/smith
VOLUME ["/data", "/cache"]
EXPOSE 8000
HEALTHCHECK --start-period=30s CMD ["sh", "-c", "curl -fsS --noproxy '*' http://127.0.0.1:$PORT/health"]
CMD ["theoremsmith", "serve"]
