package access

import (
	"context"
	"errors"
	"fmt"
)

// A Scope is something that a caller may do. Scopes combine with |.
type Scope uint8

const (
	// Read is for queries, exports, status and the server's own metrics.
	Read Scope = 1 << iota
	// Write is for adding samples and events.
	Write
	// Admin is for deleting, replacing, backups and profiles. It includes the others.
	Admin
	// Maintain is for work that loses nothing: an admin has it, and so has anyone on loopback.
	Maintain

	everything = Read | Write | Admin | Maintain
)

// The errors that Require wraps.
var (
	// ErrUnauthenticated is HTTP's 401, to be sent with Challenge.
	ErrUnauthenticated = errors.New("not authenticated")
	// ErrForbidden is HTTP's 403: the token is good, but not for this.
	ErrForbidden = errors.New("forbidden")
)

// Challenge is the WWW-Authenticate header of a 401. It makes a browser ask for the token.
const Challenge = `Basic realm="rollcall"`

// A caller is what Guard found out about a request.
type caller struct {
	scopes           Scope
	presented, known bool // a token was sent; it is one of the server's
}

// An identifier finds the caller under the tokens in force, which a reload may change during a stream.
type identifier func() (caller, error)

type callerKey struct{}

// Require returns nil if the request that ctx belongs to has all of the scopes now.
func Require(ctx context.Context, scopes Scope) error {
	var who caller
	if identify, ok := ctx.Value(callerKey{}).(identifier); ok {
		who, _ = identify() // with an error, it has no scope
	}
	missing := scopes &^ who.scopes
	if missing == 0 {
		return nil
	}
	needed := "a token with the scope write"
	if missing&(Admin|Maintain) != 0 {
		needed = "an admin token, such as the one in the data folder's admin.token"
	} else if missing&Read != 0 {
		needed = "a token with the scope read"
	}
	switch {
	case who.known:
		return fmt.Errorf("%w: this needs %s", ErrForbidden, needed)
	case who.presented:
		return fmt.Errorf("%w: the token is not one of this server's; this needs %s", ErrUnauthenticated, needed)
	default:
		return fmt.Errorf("%w: this needs %s, sent as a bearer token or a basic-auth password", ErrUnauthenticated, needed)
	}
}
