# Sightmill for a Mac, Windows or an Arm machine, and for serving. docs/serving.md has the commands.
FROM --platform=linux/amd64 python:3.11-slim-bookworm

# git restores a version's files; Sightmill itself does not need it.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*

COPY . /opt/sightmill
RUN pip install --no-cache-dir -c /opt/sightmill/constraints.txt /opt/sightmill

# The container may run as any user, who needs a name, and a home for downloaded weights.
ENV HOME=/work/.home USER=sightmill DVC_SITE_CACHE_DIR=/tmp/dvc
# `serve --host 0.0.0.0` needs a token. Pass it with `docker run -e SIGHTMILL_TOKEN`, and never build it in.
WORKDIR /work
ENTRYPOINT ["sightmill"]
