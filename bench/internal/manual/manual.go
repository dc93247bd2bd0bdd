// Package manual turns a page of the manual into a Bash script that tries its examples.
//
// The language of a fenced block says how it is tried:
//
//	sh       run
//	console  its lines that begin with "$ " are run
//	promql   each query is asked; an indented line continues the one before
//	sql      run by DuckDB
//	yaml     checked by promtool if it is for Prometheus, else by rollcall check-config
//	json     parsed
//	text     nothing: it is output or a drawing
//
// Any other block is an error, unless one of these comments stands just before it:
//
//	<!-- not run: WHY -->
//	<!-- not run, `START`: WHY -->   leaves out only the lines that begin with START
//	<!-- excerpt of FILE -->         its lines are in FILE, which another test runs
//
// An example never reaches a real server or the machine's folders. The addresses
// that the caller names are replaced, absolute paths are made relative, and a
// command with any other address is an error.
package manual

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// Setting is where examples are tried.
type Setting struct {
	// Repository has the files that excerpts are of.
	Repository fs.FS
	// Port, PutPort and PrometheusPort are on loopback, and stand for 9201, 4242 and 9090.
	Port, PutPort, PrometheusPort string
}

var (
	fenced  = regexp.MustCompile("(?ms)^((?: *<!--[^\n]*-->\n)*)( *)```(\\w*)[^\n]*\n(.*?)^ *```$")
	notRun  = regexp.MustCompile("<!-- not run(?:, `([^`]+)`)?: \\S.* -->")
	excerpt = regexp.MustCompile(`<!-- excerpt of (\S+) -->`)
)

// Script returns the commands for a page. Before those of each block it calls
// the function example with the block's place, and for a query it calls ask.
func (s Setting) Script(name, page string) (script string, err error) {
	for _, at := range fenced.FindAllStringSubmatchIndex(page, -1) {
		part := func(i int) string { return page[at[2*i]:at[2*i+1]] }
		place := fmt.Sprintf("%s:%d", name, 1+strings.Count(page[:at[4]], "\n"))
		code := strings.ReplaceAll("\n"+part(4), "\n"+part(2), "\n")[1:]
		commands, failure := s.commands(part(1), part(3), code)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", place, failure))
		} else if commands != "" {
			script += "example " + place + "\n" + commands
		}
	}
	return script, err
}

func (s Setting) commands(comments, language, code string) (string, error) {
	if file := excerpt.FindStringSubmatch(comments); file != nil {
		return "", s.checkExcerpt(file[1], code)
	}
	for _, excuse := range notRun.FindAllStringSubmatch(comments, -1) {
		if excuse[1] == "" {
			return "", nil
		}
		lines := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(excuse[1]) + `.*\n`)
		if !lines.MatchString(code) {
			return "", fmt.Errorf("no line begins with %q", excuse[1])
		}
		code = lines.ReplaceAllString(code, "")
	}
	switch language {
	case "sh":
		return s.confine(code)
	case "console":
		return s.confine(typed(code))
	case "promql":
		return queries(code), nil
	case "sql":
		return "duckdb -c " + quote(code) + "\n", nil
	case "yaml":
		return "printf %s " + quote(relative(code)) + " >example.yml\n" + checker(code) + " example.yml\n", nil
	case "json":
		return "", checkJSON(code)
	case "text":
		return "", nil
	}
	return "", fmt.Errorf("a block of %q cannot be run: mark it as text, or say why in <!-- not run: ... -->", language)
}

var (
	absolutePath = regexp.MustCompile(`([\s=>]["']?)/((?:bin|etc|home|mnt|opt|root|run|srv|tmp|usr|var)\b)`)
	defaultPort  = regexp.MustCompile(`\b(9201|4242|9090)\b`)
	knownServer  = regexp.MustCompile(`\b(?:rollcall|prometheus|localhost):(9201|4242|9090)\b`)
	address      = regexp.MustCompile(`\w+://[^/\s'"]+|\b[\w.-]*[a-z][\w.-]*:\d{4,5}\b|\b\d+(?:\.\d+){3}(?:[: ]\d+)?`)
)

func relative(code string) string { return absolutePath.ReplaceAllString(code, "$1./$2") }

func (s Setting) confine(code string) (string, error) {
	code = knownServer.ReplaceAllString(code, "127.0.0.1:$1")
	ports := map[string]string{"9201": s.Port, "4242": s.PutPort, "9090": s.PrometheusPort}
	for _, found := range address.FindAllString(code, -1) {
		host, port, _ := strings.Cut(strings.Replace(found[strings.LastIndex(found, "/")+1:], " ", ":", 1), ":")
		if host != "127.0.0.1" || ports[port] == "" {
			return "", fmt.Errorf("%s is not one of the test's servers: say why in <!-- not run: ... -->", found)
		}
	}
	return defaultPort.ReplaceAllStringFunc(relative(code), func(port string) string { return ports[port] }), nil
}

// typed returns the commands of a session at a terminal.
func typed(session string) (commands string) {
	for line := range strings.Lines(session) {
		if command, ok := strings.CutPrefix(line, "$ "); ok || strings.HasSuffix(commands, "\\\n") {
			commands += command
		}
	}
	return commands
}

func queries(code string) (commands string) {
	for _, query := range regexp.MustCompile(`(?m)^[^\s#].*(?:\n[ )].*)*`).FindAllString(code, -1) {
		commands += "ask " + quote(query) + "\n"
	}
	return commands
}

func checker(yaml string) string {
	switch {
	case regexp.MustCompile(`(?m)^(global|scrape_configs|remote_write|remote_read|rule_files|alerting):`).MatchString(yaml):
		return "promtool check config --syntax-only"
	case regexp.MustCompile(`(?m)^groups:`).MatchString(yaml):
		return "promtool check rules"
	}
	return "rollcall check-config"
}

func checkJSON(code string) error {
	for values := json.NewDecoder(strings.NewReader(code)); ; {
		if err := values.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s Setting) checkExcerpt(file, code string) error {
	text, err := fs.ReadFile(s.Repository, file)
	if err != nil {
		return err
	}
	rest := slices.Collect(strings.Lines(string(text)))
	for line := range strings.Lines(code) {
		i := slices.IndexFunc(rest, func(whole string) bool { return bare(whole) == bare(line) })
		if i < 0 {
			return fmt.Errorf("%q is not in %s, or not in this order", line, file)
		}
		rest = rest[i+1:]
	}
	return nil
}

// bare leaves out a shell script's tabs and marks of continuation.
func bare(line string) string { return strings.TrimSuffix(strings.Trim(line, "\t\n"), " \\") }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
