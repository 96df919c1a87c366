# An image for one group of services, or for all: see images/. BASE needs Python 3.11 with venv, and libstdc++.
ARG BASE=python:3.11-slim

FROM ${BASE} AS installer
# To build offline, mount a folder of wheels and set the first two.
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
ENV PIP_FIND_LINKS=$PIP_FIND_LINKS PIP_NO_INDEX=$PIP_NO_INDEX PIP_NO_CACHE_DIR=1
RUN python3 -m venv /installer && python3 -m venv --without-pip /opt/aislemap

FROM installer AS libraries
ARG GROUP=all
COPY images/${GROUP}.txt /requirements.txt
# No service runs the libraries' own tests, or uses Arrow's headers, Flight or cloud clients.
RUN /installer/bin/pip --python /opt/aislemap install --quiet --no-deps --requirement /requirements.txt \
    && cd /opt/aislemap/lib/*/site-packages \
    && find . -type d -name tests -prune -exec rm -r {} + \
    && rm -rf pyarrow/include pyarrow/*flight* pyarrow/*azure* pyarrow/*gcs*

FROM installer AS source
COPY . /source/
RUN /installer/bin/pip --python /opt/aislemap install --quiet --no-deps /source

FROM ${BASE}
RUN echo "aislemap:x:10001:10001::/tmp:/usr/sbin/nologin" >> /etc/passwd \
    && install --directory --owner 10001 --group 10001 /data
# The libraries get a layer of their own, which only a change to their list replaces.
COPY --from=libraries /opt/aislemap /opt/aislemap
COPY --from=source /opt/aislemap /opt/aislemap

ENV PATH=/opt/aislemap/bin:$PATH AISLEMAP_HOME=/data/home XDG_CACHE_HOME=/data/cache PYTHONUNBUFFERED=1 LANG=C.UTF-8
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["aislemap"]
CMD ["--help"]
