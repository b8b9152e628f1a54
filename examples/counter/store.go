package main

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"

	_ "modernc.org/sqlite"
)

const schema = `
CREATE TABLE IF NOT EXISTS counts (key BLOB PRIMARY KEY, count INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS partitions (
	exchange TEXT, run TEXT, partition INTEGER, epoch INTEGER NOT NULL, token BLOB,
	PRIMARY KEY (exchange, run, partition)
)`

// store is the database. Beside the counts, it has each partition's latest epoch, and a token for the
// records that the counts include.
type store struct {
	*sql.DB
	exchange, run string
}

// update is what one partition adds to a transaction.
type update struct {
	partition int
	epoch     uint64
	token     []byte
	added     map[string]int64
}

func openStore(path, exchange, run string) (*store, error) {
	// SQLite has one writer at a time. The others wait for up to a minute.
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_txlock=immediate&_pragma=busy_timeout(60000)")
	if err != nil {
		return nil, err
	}
	if _, err := db.Exec(schema); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	return &store{db, exchange, run}, nil
}

// claim shuts out a partition's earlier owners and returns its token, unless it has had a later one.
func (s *store) claim(partition int, epoch uint64) (token []byte, ours bool, err error) {
	err = s.QueryRow(`INSERT INTO partitions (exchange, run, partition, epoch) VALUES (?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET epoch = excluded.epoch WHERE epoch < excluded.epoch RETURNING token`,
		s.exchange, s.run, partition, epoch).Scan(&token)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, false, nil
	}
	return token, err == nil, err
}

// write makes the updates in one transaction. It leaves out the partitions that have a later owner, and
// returns them.
func (s *store) write(updates []update) (refused []int, err error) {
	if len(updates) == 0 {
		return nil, nil
	}
	tx, err := s.Begin()
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after Commit
	add, err := tx.Prepare(`INSERT INTO counts VALUES (?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count`)
	if err != nil {
		return nil, err
	}
	for _, u := range updates {
		err := tx.QueryRow(`UPDATE partitions SET token = ? WHERE (exchange, run, partition, epoch) = (?, ?, ?, ?) RETURNING 1`,
			u.token, s.exchange, s.run, u.partition, u.epoch).Scan(new(int))
		if errors.Is(err, sql.ErrNoRows) {
			refused = append(refused, u.partition)
			continue
		} else if err != nil {
			return nil, err
		}
		for key, n := range u.added {
			if _, err := add.Exec([]byte(key), n); err != nil {
				return nil, err
			}
		}
	}
	return refused, tx.Commit()
}
