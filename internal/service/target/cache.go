package target

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/confine/confine/internal/service/queue"
	"github.com/confine/confine/internal/service/workdir"
)

// linger is how long an unused target waits for the next finding of its batch.
const linger = 10 * time.Second

// Cache fetches each target once for all the findings that name it. A target
// has a place of its own, so no job can read it.
type Cache struct {
	queue *queue.Queue
	dir   *workdir.Dir

	mu      sync.Mutex
	entries map[queue.ID]*entry
}

type entry struct {
	// These two belong to the Cache's lock.
	users int
	idle  *time.Timer

	fetching sync.Mutex
	place    *workdir.Place
}

// NewCache returns an empty cache.
func NewCache(q *queue.Queue, dir *workdir.Dir) *Cache {
	return &Cache{queue: q, dir: dir, entries: map[queue.ID]*entry{}}
}

// Use calls use with the folder that holds the target.
func (c *Cache) Use(ctx context.Context, id queue.ID, use func(dir string)) error {
	e := c.hold(id)
	defer c.letGo(id, e)
	if err := c.fetch(ctx, id, e); err != nil {
		return err
	}
	use(e.place.Path)
	return nil
}

func (c *Cache) fetch(ctx context.Context, id queue.ID, e *entry) error {
	e.fetching.Lock()
	defer e.fetching.Unlock()
	if e.place != nil {
		return nil
	}
	place, err := c.dir.Take(ctx)
	if err != nil {
		return err
	}
	if err := c.queue.Fetch(ctx, id, func(r io.Reader) error { return Unpack(place.Path, r) }); err != nil {
		return errors.Join(err, place.Release())
	}
	e.place = place
	return nil
}

func (c *Cache) hold(id queue.ID) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[id]
	if e == nil {
		e = &entry{}
		c.entries[id] = e
	}
	if e.idle != nil {
		e.idle.Stop()
	}
	e.users++
	return e
}

func (c *Cache) letGo(id queue.ID, e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.users--
	if e.users == 0 {
		e.idle = time.AfterFunc(linger, func() { c.evict(id) })
	}
}

func (c *Cache) evict(id queue.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[id]; e != nil && e.users == 0 {
		delete(c.entries, id)
		if e.place != nil {
			_ = e.place.Release() // The next to take the place empties it.
		}
	}
}

// Close removes the targets that are not in use.
func (c *Cache) Close() {
	c.mu.Lock()
	ids := slices.Collect(maps.Keys(c.entries))
	c.mu.Unlock()
	for _, id := range ids {
		c.evict(id)
	}
}
