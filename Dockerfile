FROM python:3.12-slim

COPY pyproject.toml README.md /source/
COPY alembic /source/alembic
COPY app /source/app
RUN pip install --no-cache-dir "/source[all]" \
    && rm -r /source \
    && useradd --create-home fitserve \
    && install -d -o fitserve /data

USER fitserve
# Inside the container it must listen on every address. Publish the port on loopback only.
ENV FITSERVE_HOST=0.0.0.0 FITSERVE_DATA_DIR=/data NUMBA_CACHE_DIR=/data/kernels
VOLUME /data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://localhost:8000/health')"]
CMD ["fitserve", "serve"]
