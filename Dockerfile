# Any glibc image with Python 3.11 or later, pip and CA certificates will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY pyproject.toml README.md ./
COPY src src
# The pinned versions are the ones that the tests ran with. Every dependency has a wheel, so nothing is compiled.
RUN python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["tool"]["uv"]["constraint-dependencies"], sep="\n")' >constraints.txt \
    && python3 -m venv --without-pip /opt/lagexporter \
    && python3 -m pip --python /opt/lagexporter/bin/python install --only-binary :all: --constraint constraints.txt '.[msk,otlp]'

FROM ${BASE}
LABEL org.opencontainers.image.title="lagexporter" \
      org.opencontainers.image.description="Kafka consumer lag for Prometheus"
# pip byte-compiled what it installed. The official images strip the standard library's byte code, which a read-only
# root could never cache, so every start of the daemon and of its workers would compile it again.
# The links are the commands that kafka_exporter's charts and Strimzi run.
RUN test -s /etc/ssl/certs/ca-certificates.crt \
    && python3 -m pip uninstall --yes --root-user-action ignore pip \
    && stdlib=$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))') \
    && rm -rf "$stdlib/ensurepip" /usr/share/python-wheels /usr/local/bin/pip* \
    && python3 -m compileall -q -x '/(site-packages|tests?|idlelib|tkinter|turtledemo|lib2to3)/' "$stdlib" \
    && mkdir -p /opt/kafka-exporter /usr/local/bin \
    && ln -s /opt/lagexporter/bin/lagexporter /usr/local/bin/lagexporter \
    && ln -s /opt/lagexporter/bin/lagexporter /bin/kafka_exporter \
    && ln -s /opt/lagexporter/bin/lagexporter /opt/kafka-exporter/kafka_exporter_run.sh
COPY --from=build /opt/lagexporter /opt/lagexporter
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 65534:65534
EXPOSE 9308
ENTRYPOINT ["lagexporter"]
