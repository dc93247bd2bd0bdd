#!/bin/sh
# Runs vmagent. With partial=ok, a refused sample does not make it fall back from zstd to snappy.
cd "$(dirname "$0")" || exit
exec vmagent \
	-promscrape.config=vmagent.yml \
	-remoteWrite.url='http://rollcall:9201/api/v1/write?partial=ok' \
	-remoteWrite.bearerTokenFile=secrets/write.token \
	-httpListenAddr=127.0.0.1:8429 \
	"$@"
