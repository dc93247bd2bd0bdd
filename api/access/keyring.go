package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"sync/atomic"
)

// A Token is a secret, and what its bearer may do.
type Token struct {
	Secret string
	Scopes Scope
}

// A Keyring holds a server's tokens, which can change while it serves. Its zero value has none.
type Keyring struct{ current atomic.Pointer[keys] }

type keys struct {
	all        []key
	configured bool // there is more than the admin token
}

// A key holds a digest, so that comparing takes as long whatever a secret's length.
type key struct {
	digest [sha256.Size]byte
	scopes Scope
}

// Set replaces the tokens.
func (k *Keyring) Set(admin string, configured []Token) {
	next := &keys{configured: len(configured) > 0}
	for _, t := range append([]Token{{admin, Admin}}, configured...) {
		if t.Scopes&Admin != 0 {
			t.Scopes = everything
		}
		next.all = append(next.all, key{sha256.Sum256([]byte(t.Secret)), t.Scopes})
	}
	k.current.Store(next)
}

func (k *Keyring) load() keys {
	if k != nil {
		if current := k.current.Load(); current != nil {
			return *current
		}
	}
	return keys{}
}

func (k keys) scopesOf(secret string) (scopes Scope) {
	if secret == "" {
		return 0
	}
	digest := sha256.Sum256([]byte(secret))
	for _, candidate := range k.all {
		scopes |= candidate.scopes * Scope(subtle.ConstantTimeCompare(digest[:], candidate.digest[:]))
	}
	return scopes
}
