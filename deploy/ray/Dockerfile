# After building the image `freshrank`: docker build -t freshrank-ray deploy/ray
ARG IMAGE=freshrank
FROM $IMAGE
USER root
# KubeRay submits jobs through Ray's dashboard and probes with wget. Its login shells reset PATH.
RUN pip install --no-cache-dir "ray[default]==2.61.0" \
    && apt-get update && apt-get install --yes --no-install-recommends wget && rm -r /var/lib/apt/lists \
    && ln -s /opt/freshrank/bin/ray /opt/freshrank/bin/freshrank /usr/local/bin/
USER 10001
