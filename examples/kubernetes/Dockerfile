# From the repository's root: docker build -f examples/kubernetes/Dockerfile -t pengdnn .
FROM python:3.12-bookworm AS build
COPY . /source
RUN pip install --prefix /install /source \
    && pip install --prefix /install --no-deps nvidia-pytriton==0.7.0

FROM python:3.12-slim-bookworm
COPY --from=build /install /usr/local
USER 1000
ENTRYPOINT ["pengdnn", "serve", "--host", "0.0.0.0"]
