FROM python:3.11-slim AS build

RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml README.md ./
COPY alembic alembic
COPY app app
# uv takes the versions that the tests ran on from pyproject.toml.
RUN uv venv /opt/fitserve \
    && uv pip install --python /opt/fitserve --compile-bytecode --no-cache ".[all]"


FROM python:3.11-slim

COPY --from=build /opt/fitserve /opt/fitserve
RUN useradd --create-home --uid 10001 fitserve && install -d -o fitserve /data
USER 10001
WORKDIR /home/fitserve
ENV PATH=/opt/fitserve/bin:$PATH
# Compiled code suits one kind of processor. Another compiles again, into the same writable cache.
COPY scripts/compile_kernels.py .
RUN python compile_kernels.py

# Inside the container it must listen on every address, and so it asks for API keys.
ENV FITSERVE_HOST=0.0.0.0 FITSERVE_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/ready')"]
CMD ["fitserve", "serve"]
