# The terminal of someone who follows a page of the manual. A server with the demo is running,
# its folder is ./data, and the files that the examples name are at hand. The page's commands follow.
set -eEuo pipefail
trap 'echo "$place: failed: $BASH_COMMAND" >&2' ERR
trap stop_server EXIT
place=set-up server=

stop_server() {
	if [[ $server ]]; then
		kill "$server" && wait "$server"
	fi
	server=
}

# A reader would stop the server that is running, and start the next in another terminal.
rollcall() {
	if [[ $1 != serve || $* == *--help* ]]; then
		command rollcall "$@"
		return
	fi
	stop_server
	if [[ -L data ]]; then rm data; fi
	: >server.log
	"$(type -P rollcall)" "$@" >>server.log 2>&1 &
	server=$!
	until grep -qE 'msg(=|":")ready' server.log; do
		kill -0 "$server" || { server= && cat server.log && return 1; }
		sleep 0.05
	done
}

# A server that a block has started stays, unless it takes only TLS.
example() {
	place=$1
	if ! curl "$ROLLCALL_URL/-/ready" &>/dev/null; then
		rollcall serve --demo --data demo
		rm -rf data && ln -s demo data
	fi
	echo "== $place"
}

curl() { command curl --fail-with-body --no-progress-meter "$@"; }

go() {
	[[ "$1 $2" == "run ./cmd/rollcall" ]]
	rollcall "${@:3}"
}

# On a page about the demo, a query must find something too.
ask() {
	rollcall query "$1" --url "$DEMO_URL" >/dev/null
	if $ABOUT_THE_DEMO; then
		[[ $(rollcall query "$1" --url "$DEMO_URL" --start -7d --step 1d --format csv | wc -l) -gt 1 ]]
	fi
}

export EAST=$DEMO_URL CENTRAL=$ROLLCALL_URL
mkdir -p etc/rollcall
cp demo/sketch.key etc/rollcall/
echo 2b7e151628aed2a6abf7158809cf4f3c >grafana.token
echo 'rollups: [{match: requests_total, kind: counter, unique: [user_id]}]' >rollcall.yml
openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem 2>/dev/null
printf 'paid_at,amount,shop\n2026-03-24 15:00,19.5,east\n2026-03-24 15:05,7,west\n' >orders.csv
gzip -k orders.csv
printf '# TYPE jobs counter\njobs_total 7 1774364400\n# EOF\n' | gzip >history.om.gz
echo 'sys.cpu.user 1774364400 42.5 host=web01' >dump.txt
echo '{"timestamp": "2026-03-24T15:00:00Z", "url": "/", "userId": "a"}' | gzip >march.jsonl.gz
echo '{"metric": {"__name__": "m", "host": "a"}, "values": [1.5], "timestamps": [1774364400000]}' >export.jsonl
