# An image for one group of services, or for all: see images/. BASE needs Python 3.11 with venv, and libstdc++.
ARG BASE=python:3.11-slim

FROM ${BASE}
ARG GROUP=all
# To build offline, mount a folder of wheels and set the first two.
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
ARG PIP_NO_CACHE_DIR=1

# The libraries get a layer of their own, which only a change to their list rebuilds.
COPY images/${GROUP}.txt /requirements.txt
RUN python3 -m venv /opt/aislemap && /opt/aislemap/bin/pip install --quiet --no-deps --requirement /requirements.txt

COPY . /source/
RUN /opt/aislemap/bin/pip install --quiet --no-deps /source \
    && rm -r /source \
    && echo "aislemap:x:10001:10001::/tmp:/usr/sbin/nologin" >> /etc/passwd \
    && install --directory --owner 10001 --group 10001 /data

ENV PATH=/opt/aislemap/bin:$PATH AISLEMAP_HOME=/data/home XDG_CACHE_HOME=/data/cache PYTHONUNBUFFERED=1 LANG=C.UTF-8
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["aislemap"]
CMD ["--help"]
