#!/bin/sh
# An S3 server to try the cluster with: SeaweedFS in one process, with the keys
# in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. It keeps one copy of each
# object and does not sync it, so give data that matters a replicated store.
set -eu

# The bucket can be made only once the server runs.
while kill -0 $$; do
	printf 's3.bucket.create -name rollcall\ns3.bucket.list\n' |
		timeout 10 weed shell -master=127.0.0.1:9333.19333 2>&1 | grep -q 'rollcall.*size:' && break
	sleep 1
done &

# Only S3 asks for a key, so the other parts stay on loopback.
exec weed server -dir=/store -ip=127.0.0.1 -ip.bind=127.0.0.1 \
	-master.port=9333 -master.port.grpc=19333 -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=1024 \
	-volume.port=8080 -volume.port.grpc=18080 -volume.max=0 -volume.preStopSeconds=0 \
	-filer.port=8888 -filer.port.grpc=18888 \
	-s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.grpc=18333 -s3.port.iceberg=0
