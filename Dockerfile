# Home Assistant's Supervisor passes BUILD_VERSION, which selects the add-on's stage in the last line.
ARG BUILD_VERSION=""

FROM debian:bookworm-slim AS installed

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv tzdata \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=onvif,openvino,tflite
COPY pyproject.toml README.md /src/
COPY camtuner /src/camtuner
COPY estimators /src/estimators
COPY virtual_camera /src/virtual_camera
RUN python3 -m venv /opt/camtuner \
    && /opt/camtuner/bin/pip install --no-cache-dir "/src[${EXTRAS}]"
ENV PATH=/opt/camtuner/bin:$PATH \
    HOME=/data
WORKDIR /data
ENTRYPOINT ["camtuner"]

# It runs as root, because the Supervisor's options.json, /data and /config belong to root. It has no HEALTHCHECK,
# because the Supervisor's watchdog would restart the daemon of every camera while one is failing.
FROM installed AS image-add-on
RUN ln -s /data/state /var/lib/camtuner
CMD ["add-on", "--config=/config/camtuner.yaml", "--data-dir=/data", "--supervisor=supervisor:80", \
     "--ingress-listen=0.0.0.0:8099", "--ingress-proxy=172.30.32.2"]

FROM installed AS image
RUN useradd --uid 1000 --home-dir /data --no-create-home camtuner \
    && install -d -o camtuner -g camtuner -m 700 /data
ENV CAMTUNER_CONFIG=/data/camtuner.yaml \
    CAMTUNER_LISTEN=0.0.0.0:8750
USER 1000:1000
VOLUME /data
EXPOSE 8750

# `status` fails while a camera does. Its output holds the page's token, which Docker would keep.
HEALTHCHECK --interval=60s --timeout=30s --start-period=60s CMD ["sh", "-c", "camtuner status >/dev/null || exit 1"]
CMD ["run"]

# hadolint ignore=DL3006
FROM image${BUILD_VERSION:+-add-on}
