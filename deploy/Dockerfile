FROM python:3.12-slim AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/reverie UV_LINK_MODE=copy
WORKDIR /src
RUN pip install --no-cache-dir uv
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --locked --no-dev --no-install-project
COPY shared shared
COPY services services
RUN uv sync --locked --no-dev --no-editable

FROM python:3.12-slim
COPY --from=build /opt/reverie /opt/reverie
# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 1000 --create-home reverie && install -d -o reverie /data /files \
    && install -d -m 1777 /cache
ENV PATH=/opt/reverie/bin:$PATH
# The default model stays out of /cache, where a volume would hide it.
ARG HF_ENDPOINT=https://huggingface.co
RUN HF_HOME=/tmp/hub HF_HUB_CACHE=/opt/models python -c \
    "from reverie_engine.embedding.sources import fetch_configured_model; fetch_configured_model()" \
    && rm -rf /tmp/hub && chmod -R a+rX /opt/models
COPY deploy/entrypoint deploy/service-health /usr/local/bin/
RUN chmod 755 /usr/local/bin/entrypoint /usr/local/bin/service-health
ENV HF_HOME=/cache/models NUMBA_CACHE_DIR=/cache/numba REVERIE_IN_CONTAINER=1
USER reverie
WORKDIR /files
ENTRYPOINT ["entrypoint"]
