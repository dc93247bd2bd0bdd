# From the repository's root: docker build -f deploy/Dockerfile -t rollcall .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
# The image's Go may be older than go.mod asks for.
ENV GOTOOLCHAIN=auto CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/rollcall ./cmd/rollcall && mkdir /out/data

# No shell and no libraries: only root certificates, time zones and /tmp.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/rollcall /usr/local/bin/rollcall
COPY --from=build --chown=65532:65532 /out/data /data
COPY LICENSE /usr/share/doc/rollcall/
USER 65532:65532
VOLUME /data
EXPOSE 9201
ENTRYPOINT ["rollcall"]
# It does not start until a configuration with tokens is mounted.
CMD ["serve", "--config=/etc/rollcall/rollcall.yml", "--data=/data", "--listen=:9201", "--opentsdb-listen="]
