package manual

import (
	"strings"
	"testing"
	"testing/fstest"
)

var setting = Setting{fstest.MapFS{"a.conf": {Data: []byte("one\ntwo\nthree\n")}}, "1", "2", "3"}

// markdown spells backquotes as tildes, which a raw string can hold.
func markdown(page string) string { return strings.ReplaceAll(page, "~", "`") + "\n" }

func TestBlocksBecomeCommands(t *testing.T) {
	for page, want := range map[string]string{
		"~~~sh\ncurl http://rollcall:9201/a -o /tmp/b\nnc 127.0.0.1 4242\n~~~": "example p:1\ncurl http://127.0.0.1:1/a -o ./tmp/b\nnc 127.0.0.1 2\n",
		"1. Then:\n\n   ~~~console\n   $ a \\\n     b\n   said\n   ~~~":        "example p:3\na \\\n  b\n",
		"~~~promql\n# why\na{b='c'}\nsum(\n  d\n)\n~~~":                        "example p:1\nask 'a{b='\\''c'\\''}'\nask 'sum(\n  d\n)'\n",
		"~~~yaml\nremote_read: []\n~~~":                                        "example p:1\nprintf %s 'remote_read: []\n' >example.yml\npromtool check config --syntax-only example.yml\n",
		"<!-- not run, ~go test~: it is slow -->\n~~~sh\na\ngo test\n~~~":      "example p:2\na\n",
		"<!-- not run: it needs Docker -->\n~~~sh\ndocker ps\n~~~":             "",
		"<!-- excerpt of a.conf -->\n~~~toml\none\nthree\n~~~":                 "",
	} {
		if got, err := setting.Script("p", markdown(page)); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", page, got, err, want)
		}
	}
}

func TestABlockThatCannotBeRunMustSayWhy(t *testing.T) {
	for _, page := range []string{
		"~~~\na\n~~~",
		"~~~toml\na\n~~~",
		"<!-- not run: -->\n~~~toml\na\n~~~",
		"<!-- not run: of another block -->\n\n~~~toml\na\n~~~",
		"<!-- not run, ~b~: it is gone -->\n~~~sh\na\n~~~",
		"<!-- excerpt of a.conf -->\n~~~toml\nthree\none\n~~~",
		"~~~json\n{\n~~~",
		"~~~sh\ncurl https://example.com\n~~~",
		"~~~sh\ncurl example.com:9201\n~~~",
		"~~~sh\ncurl 127.0.0.1:3000\n~~~",
		"~~~sh\nnc 192.0.2.1 4242\n~~~",
		"~~~sh\nrollcall backup s3://bucket\n~~~",
	} {
		if script, err := setting.Script("p", markdown(page)); err == nil || script != "" {
			t.Errorf("%q: got %q, %v", page, script, err)
		}
	}
}

func FuzzScriptNamesNoDefaultPort(f *testing.F) {
	f.Add("curl 127.0.0.1:9201/a localhost:9090")
	f.Add("a\n```\n<!-- not run, `x`: y -->\n```sh\nx\nnc 127.0.0.1 4242")
	f.Fuzz(func(t *testing.T, code string) {
		script, _ := setting.Script("p", "```sh\n"+code+"\n```\n")
		if !strings.Contains(code, "```") && defaultPort.MatchString(script) {
			t.Errorf("%q gives %q", code, script)
		}
	})
}
