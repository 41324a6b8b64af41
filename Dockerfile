# Any glibc image with Python 3.11 or later, pip and CA certificates will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS source
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY pyproject.toml README.md ./
COPY src src
# The pinned versions are the ones that the tests ran with.
RUN python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["tool"]["uv"]["constraint-dependencies"], sep="\n")' >constraints.txt

FROM source AS build
# Every dependency has a wheel, so nothing is compiled.
RUN python3 -m venv --without-pip /opt/lagexporter \
    && python3 -m pip --python /opt/lagexporter/bin/python install --only-binary :all: --constraint constraints.txt '.[msk,otlp]'

FROM mambaorg/micromamba:2 AS micromamba

FROM source AS kerberos-build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY deploy/kerberos.yml deploy/
# conda-forge's pip would trust only its own CAs, and not the base image's.
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt
# Without its pin, pip keeps conda-forge's client. The wheel has no Kerberos.
RUN sed -i '/^confluent-kafka==/d' constraints.txt \
    && PIP_CONSTRAINT=/source/constraints.txt micromamba create --yes --prefix /opt/lagexporter --file deploy/kerberos.yml \
    && /opt/lagexporter/bin/python -m pip uninstall --yes --root-user-action ignore pip \
    && rm -r /opt/lagexporter/include /opt/lagexporter/lib/python3.12/ensurepip

FROM ${BASE} AS runtime
LABEL org.opencontainers.image.title="lagexporter" \
      org.opencontainers.image.description="Kafka consumer lag for Prometheus"
# pip byte-compiled what it installed. The official images strip the standard library's byte code, which a read-only
# root could never cache, so every start of the daemon and of its workers would compile it again.
# The links are the commands that kafka_exporter's charts and Strimzi run. A volume for the state takes its folder's owner.
RUN test -s /etc/ssl/certs/ca-certificates.crt \
    && python3 -m pip uninstall --yes --root-user-action ignore pip \
    && stdlib=$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))') \
    && rm -rf "$stdlib/ensurepip" /usr/share/python-wheels /usr/local/bin/pip* \
    && python3 -m compileall -q -x '/(site-packages|tests?|idlelib|tkinter|turtledemo|lib2to3)/' "$stdlib" \
    && mkdir -p /opt/kafka-exporter /usr/local/bin \
    && install -d -o 65534 -g 0 -m 0770 /var/lib/lagexporter \
    && ln -s /opt/lagexporter/bin/lagexporter /usr/local/bin/lagexporter \
    && ln -s /opt/lagexporter/bin/lagexporter /bin/kafka_exporter \
    && ln -s /opt/lagexporter/bin/lagexporter /opt/kafka-exporter/kafka_exporter_run.sh
# A number, because Kubernetes cannot check runAsNonRoot against a name.
USER 65534:65534
EXPOSE 9308
ENTRYPOINT ["lagexporter"]

FROM runtime AS kerberos
COPY --from=kerberos-build /opt/lagexporter /opt/lagexporter

# The last stage is the default.
FROM runtime
COPY --from=build /opt/lagexporter /opt/lagexporter
