# `docker compose up` starts `fitserve` alone. docs/cluster.md explains the `cluster` profile.

x-image: &image
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 20s

# The secrets have no defaults. They may be unset for the default service, so the servers check.
x-credentials: &credentials
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:-}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:-}

x-bucket: &bucket
  <<: *credentials
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ALLOW_HTTP: "true"

x-settings: &settings
  <<: *bucket
  FITSERVE_DATABASE_URL: postgresql+psycopg://fitserve@postgres:5432/fitserve
  PGPASSWORD: ${POSTGRES_PASSWORD:-}
  FITSERVE_STORAGE_URL: s3://fitserve/blobs
  # The API only needs to know that there is one.
  FITSERVE_DASK_SCHEDULER: tcp://scheduler:8786

x-stores: &stores
  postgres: { condition: service_healthy }
  s3: { condition: service_healthy }

x-often: &often
  interval: 10s
  timeout: 10s
  start_period: 60s

x-api: &api
  <<: *image
  profiles: [cluster]
  environment:
    <<: *settings
    FITSERVE_JOB_WORKERS: "0"
  depends_on: *stores
  networks: [default, inner]

services:
  fitserve:
    <<: *image
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  api-1:
    <<: *api
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["api-1:/data"]

  api-2:
    <<: *api
    ports: ["127.0.0.1:8002:8000"]
    volumes: ["api-2:/data"]

  job-worker:
    <<: *image
    profiles: [cluster]
    command: [fitserve, worker]
    environment: *settings
    depends_on:
      <<: *stores
      scheduler: { condition: service_healthy }
    networks: [inner, dask]
    healthcheck:
      <<: *often
      test: [CMD-SHELL, "find /data/runner.beat -mmin -1 | grep -q ."]

  # Dask runs whatever it is sent. Never publish its ports, and let only job workers reach it.
  scheduler:
    <<: *image
    profiles: [cluster]
    command: [dask, scheduler, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:8787"]
    networks: [dask]
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]

  dask-worker:
    <<: *image
    profiles: [cluster]
    command:
      - dask
      - worker
      - tcp://scheduler:8786
      - --nthreads=1
      - --no-nanny
      - --local-directory=/data
      - --no-dashboard
      - --dashboard-address=127.0.0.1:8790
    environment: *bucket
    depends_on:
      s3: { condition: service_healthy }
      scheduler: { condition: service_healthy }
    networks: [dask]
    deploy: { replicas: 2 }
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8790/health')"]

  postgres:
    image: postgres:15
    profiles: [cluster]
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: fitserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-} # the image refuses an empty one
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [inner]
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=fitserve]

  # Without keys SeaweedFS lets anyone in. Its other parts take none, so they stay on loopback.
  s3:
    image: chrislusf/seaweedfs:4.18
    profiles: [cluster]
    init: true
    restart: unless-stopped
    environment: *credentials
    entrypoint: [sh, -c]
    command:
      - >-
        : $${AWS_ACCESS_KEY_ID:?set S3_ACCESS_KEY} $${AWS_SECRET_ACCESS_KEY:?set S3_SECRET_KEY};
        exec weed server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none
        -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=0
        -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
    volumes: ["s3:/data"]
    networks: [inner, dask]
    healthcheck:
      <<: *often
      # The first check also makes the bucket, and has writes to it synced to disk.
      test:
        - CMD-SHELL
        - >-
          has_bucket() { wget -qO /dev/null http://127.0.0.1:8888/buckets/fitserve; };
          has_bucket || printf '%s\n' 'fs.configure -locationPrefix=/buckets/fitserve/ -fsync -apply'
          's3.bucket.create -name fitserve' | weed shell -master=127.0.0.1:9333;
          has_bucket && wget -qO /dev/null http://127.0.0.1:8333/status

networks:
  inner: { internal: true }
  dask: { internal: true }

volumes:
  data:
  api-1:
  api-2:
  postgres:
  s3:
