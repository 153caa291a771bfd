-- Numbers logged against steps. Times are microseconds since 1970. All but the first three columns
-- are derived from the chunks.
CREATE TABLE series (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL REFERENCES resources (name) ON DELETE CASCADE,
    key TEXT NOT NULL,
    count INTEGER NOT NULL DEFAULT 0,
    is_ascending INTEGER NOT NULL DEFAULT 1,
    high_time INTEGER NOT NULL DEFAULT 0,
    outline BLOB, -- the few points that give its extent, packed as series_chunk.h says
    UNIQUE (owner, key)
) STRICT;

-- Points in the order of their arrival. A full row fills a page.
CREATE TABLE series_chunks (
    id INTEGER PRIMARY KEY,
    series INTEGER NOT NULL REFERENCES series ON DELETE CASCADE,
    position INTEGER NOT NULL, -- of its first point
    count INTEGER NOT NULL,
    low_step INTEGER NOT NULL,
    high_step INTEGER NOT NULL,
    high_time INTEGER NOT NULL,
    outline BLOB NOT NULL,
    points BLOB NOT NULL
) STRICT;

-- A chart walks this, and reads a row only where its outline is not enough.
CREATE INDEX series_chunks_in_order
    ON series_chunks (series, position, count, low_step, high_step, high_time, outline);
