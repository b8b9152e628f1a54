package admin

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/shuffled-dev/shuffled/frame"
	"github.com/shuffled-dev/shuffled/internal/csvname"
	"github.com/shuffled-dev/shuffled/internal/rules"
)

// Declaration is what a run's producers must agree on, besides its partitioner and its
// numbers of clients. Digests stand in for the schema, which is a user's text.
type Declaration struct {
	KeyType        string `json:"key_type"`
	KeyGroups      int    `json:"key_groups"`
	MaxRecordBytes int    `json:"max_record_bytes"`
	Unbounded      bool   `json:"unbounded"`
	SchemaDigest   string `json:"schema_digest,omitempty"` // of its bytes; none while a CSV header is awaited
	HeaderDigest   string `json:"header_digest,omitempty"` // of a CSV header, however it is spelled
}

func newDeclaration(d frame.Declaration) Declaration {
	shown := Declaration{KeyType: rules.Routing(d).KeyType.String(), KeyGroups: d.KeyGroups, MaxRecordBytes: d.MaxRecordBytes, Unbounded: d.Unbounded}
	if !rules.AwaitsHeader(d) {
		shown.SchemaDigest = digest(d.Schema)
		if d.CSVHeader {
			shown.HeaderDigest = digest(csvname.CanonicalHeader(d.Schema))
		}
	}
	return shown
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

// schemaAgrees follows [rules.Conflict].
func (d Declaration) schemaAgrees(o Declaration) bool {
	return d.SchemaDigest == "" || o.SchemaDigest == "" || d.SchemaDigest == o.SchemaDigest || d.HeaderDigest != "" && d.HeaderDigest == o.HeaderDigest
}

// settings words all of a declaration but its schema, as far as the daemon gives it.
func (p part) settings() []string {
	all := []string{fmt.Sprintf("%s with --producers %d and --consumers %d", printable(p.Partitioner), p.DeclaredProducers, p.ConsumerCount)}
	if d := p.Declaration; d != (Declaration{}) {
		all = append(all, "--key-type "+printable(d.KeyType), fmt.Sprint("--key-groups ", d.KeyGroups),
			fmt.Sprint("--max-record ", d.MaxRecordBytes), fmt.Sprint("--unbounded=", d.Unbounded))
	}
	return all
}

// disagreement words the first difference between two daemons' declarations, or is "".
// Agreement is not transitive, so every pair is compared.
func disagreement(running []part) string {
	settings := make([][]string, len(running))
	for j, b := range running {
		settings[j] = b.settings()
		for i, a := range running[:j] {
			for k := range min(len(settings[i]), len(settings[j])) {
				if settings[i][k] != settings[j][k] {
					return fmt.Sprintf("it is %s at %s, but %s at %s", settings[i][k], a.daemon, settings[j][k], b.daemon)
				}
			}
			if !a.Declaration.schemaAgrees(b.Declaration) {
				return fmt.Sprintf("the schema or CSV header at %s is not that at %s", a.daemon, b.daemon)
			}
		}
	}
	return ""
}
