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
ENV PATH=/opt/reverie/bin:$PATH HF_HOME=/cache/models NUMBA_CACHE_DIR=/cache/numba
USER reverie
WORKDIR /files
ENTRYPOINT ["reverie"]
