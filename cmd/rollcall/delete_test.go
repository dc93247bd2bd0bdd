package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDeleteSaysWhatItDeletes(t *testing.T) {
	s := newStore(t)
	s.write("m", "a", 1000, 1, 2, 3)
	s.write("m", "b\x1b[2J", 1000, 4)
	for i := range 12 {
		s.write("many", fmt.Sprint(i), 1000, 1)
	}
	token, err := os.ReadFile(filepath.Join(s.data, "admin.token"))
	check(t, err)
	remove := "delete --token " + strings.TrimSpace(string(token)) + " "
	const count, a = "query sum(count_over_time(m[1h])) --time 60 --format csv", `  {__name__="m", host="a"}` + "\n"
	expectCount := func(want string) {
		t.Helper()
		if got, said, err := s.run(count); err != nil || !strings.HasSuffix(got, ","+want+"\n") {
			t.Errorf("got %q, %v %s; want a count of %s", got, err, said, want)
		}
	}

	s.expectFailure("delete m", "admin.token")
	s.expectFailure("delete m", "--token")
	s.expectFailure(remove+"m --start=", "--start is empty")
	s.expectFailure(remove+"m --end soon", "not a time")
	s.expectFailure(remove+"m --start 5 --end 1", "before start")
	s.expectFailure(remove+"rate(m)", "parse error")
	s.expect(remove+"m --dry-run", "Would delete 4 samples of 2 series.\n"+a+`  {__name__="m", host="b\x1b[2J"}`+"\n")
	expectCount("4")

	s.expect(remove+`m{host="a",none=""} absent --start 1.001 --end 1.002`, "Deleted 1 sample of 1 series from 1970-01-01T00:00:01.001Z before 1970-01-01T00:00:01.002Z.\n"+a)
	expectCount("3")
	if got, _, _ := s.run(remove + "many"); !strings.HasSuffix(got, "  and 2 more\n") {
		t.Errorf("got %s", got)
	}
	s.expect(remove+"many", "Deleted 0 samples of 0 series.\n")
}
