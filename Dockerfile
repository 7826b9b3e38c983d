ARG BASE=python:3.11-slim

FROM ${BASE} AS build
# "torch" adds Medical-OpenJev checkpoints and GPUs, and several gigabytes.
ARG EXTRAS=server
COPY . /src
# The shipped model is in the package. The download lets format-1 bundles serve offline too.
RUN python3 -m venv /opt/clingate \
 && /opt/clingate/bin/pip install --no-cache-dir "/src[${EXTRAS}]" \
 && /opt/clingate/bin/pip uninstall --yes pip \
 && HF_HUB_DISABLE_TELEMETRY=1 /opt/clingate/bin/clingate download /opt/clingate/encoder

FROM ${BASE}
COPY --from=build /opt/clingate /opt/clingate
ENV PATH=/opt/clingate/bin:$PATH \
    CLINGATE_ENCODER=/opt/clingate/encoder \
    HF_HUB_OFFLINE=1 \
    HOME=/tmp
USER 65532:65532
# Fails the build if the installed runtime does not reproduce the certified bundle's answers.
RUN clingate decide "A 30-year-old man has an itchy rash."
EXPOSE 50051 9465
ENTRYPOINT ["clingate"]
CMD ["serve"]
