# From the repository's root:
#   docker build -f examples/deploy/Dockerfile -t dayzero .
#   docker run -d --env-file /etc/dayzero.env -p 127.0.0.1:8000:8000 -v /var/lib/dayzero:/data --stop-timeout 300 dayzero
# User 10001 must own that folder and the feed.dz in it. Mount the folder and not the file, or a new model is not seen.
FROM python:3.12-slim

COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[postgres]" && useradd --uid 10001 --create-home dayzero

USER dayzero
WORKDIR /data
ENV DAYZERO_STORE=feed.db NUMBA_CACHE_DIR=/data/.kernels
EXPOSE 8000
HEALTHCHECK --start-period=5m \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
CMD ["dayzero", "serve", "feed.dz", "--host", "0.0.0.0"]
