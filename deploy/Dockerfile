# The context is an unpacked release archive. `make image` builds both.
# The base needs a shell, and a glibc at least as new as that of the machine that built the archive.
ARG BASE_IMAGE=debian:stable-slim
FROM ${BASE_IMAGE}

LABEL org.opencontainers.image.title="KeelMQ" \
      org.opencontainers.image.description="A high-availability queue manager" \
      org.opencontainers.image.licenses="Apache-2.0"

COPY LICENSE NOTICE /opt/keelmq/
COPY licences /opt/keelmq/licences
COPY lib /opt/keelmq/lib
COPY bin /opt/keelmq/bin
COPY ibm-names /opt/keelmq/ibm-names
ENV PATH=/opt/keelmq/bin:/opt/keelmq/ibm-names:/usr/local/bin:/usr/bin:/bin

# A new Docker volume takes its owner from this directory. Running keelmq finds a base that is too old.
RUN mkdir -p /var/lib/keelmq && chown 10001:10001 /var/lib/keelmq && keelmq --version

USER 10001:10001
EXPOSE 1414 9414
ENTRYPOINT ["keelmq"]
CMD ["--help"]
