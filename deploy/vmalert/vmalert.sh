#!/bin/sh
# Runs vmalert, which evaluates rules.yml on Rollcall, writes recorded series back,
# and sends alerts to Alertmanager.
#
# Its own parser does not know unique_count, so it leaves checking to Rollcall.
# There is no -remoteRead.url, since vmalert reads its state back with a function
# that PromQL lacks: after a restart, an alert waits out its "for" again.
cd "$(dirname "$0")" || exit
exec vmalert \
	-rule=rules.yml \
	-rule.validateExpressions=false \
	-rule.evalDelay=30s \
	-evaluationInterval=1m \
	-datasource.url=http://rollcall:9201 \
	-datasource.bearerTokenFile=secrets/read.token \
	-remoteWrite.url=http://rollcall:9201 \
	-remoteWrite.bearerTokenFile=secrets/write.token \
	-notifier.url=http://alertmanager:9093 \
	-httpListenAddr=127.0.0.1:8880 \
	"$@"
