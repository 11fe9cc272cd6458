-- Format 3, as changes to format 2. `audio_hours` and `window_hours` are no longer written, and cover what came before.
BEGIN;

DROP TABLE totals;

-- A history that was restored from a backup, or saved from damage, may have lost all that it knew of some node.
ALTER TABLE fleet ADD COLUMN has_hole INTEGER NOT NULL DEFAULT 0;

-- The record of the sound, by the UTC day. `calibration` is JSON, and `bands` the count of a row's levels.
-- The record runs from `first` to `last`. `rows` are packed as in a summary, and `quarters` holds their `Totals`.
CREATE TABLE record_days (
    node TEXT, day INTEGER, model TEXT, calibration TEXT, bands INTEGER, is_synced INTEGER, first REAL, last REAL,
    quarters BLOB, rows BLOB, UNIQUE (node, day, model, calibration, bands, is_synced)
);
CREATE TABLE calibrations (node TEXT, boot TEXT, calibration TEXT, PRIMARY KEY (node, boot)) WITHOUT ROWID;

-- These two do for summaries what `boots` and `missing` do for passages.
CREATE TABLE summary_boots (node TEXT, boot TEXT, first INTEGER, last INTEGER, time REAL, PRIMARY KEY (node, boot)) WITHOUT ROWID;
CREATE TABLE missing_summaries (node TEXT, id TEXT, time REAL, asks INTEGER, due REAL, PRIMARY KEY (node, id)) WITHOUT ROWID;

-- What the match of a passage, or the label of a clip, rests on. `subject` is the passage's id or the clip's name.
CREATE TABLE ais_evidence (node TEXT, subject TEXT, content BLOB, UNIQUE (node, subject));
-- Times at which a node has passages or clips that have yet to be checked against AIS.
CREATE TABLE unchecked (node TEXT, start REAL, end REAL);

-- Each boot that has told its position, or that it has none, has a row.
ALTER TABLE positions ADD COLUMN boot TEXT;

-- Alerts of a lower rank go first.
ALTER TABLE alerts ADD COLUMN rank INTEGER NOT NULL DEFAULT 3;
-- The alerts up to a destination's `last` that it has yet to accept.
CREATE TABLE undelivered (destination TEXT, alert INTEGER, PRIMARY KEY (destination, alert)) WITHOUT ROWID;

-- When the operator last gave a passage a verdict, or took it back.
ALTER TABLE passages ADD COLUMN judged REAL;
CREATE INDEX lately_judged ON passages (judged) WHERE judged IS NOT NULL;
-- Every label that has been given as a verdict, in the order of first use, so that each keeps its key.
CREATE TABLE verdict_labels (label TEXT UNIQUE);
INSERT INTO verdict_labels SELECT verdict FROM passages WHERE verdict IS NOT NULL GROUP BY 1 ORDER BY min(rowid);

-- For each node and model, the types that AIS and verdicts have shown to be wrong, in words.
CREATE TABLE wrong_types (node TEXT, model TEXT, words TEXT, PRIMARY KEY (node, model)) WITHOUT ROWID;
-- The nodes for which that has to be worked out again.
CREATE TABLE unscored (node TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO unscored SELECT node FROM nodes;
CREATE TRIGGER truth_changed AFTER UPDATE OF ais, mmsi, verdict ON passages BEGIN
    INSERT OR IGNORE INTO unscored VALUES (new.node);
END;

-- A station that is known only from imported recordings, and a passage that was found in them.
ALTER TABLE nodes ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 0;
ALTER TABLE passages ADD COLUMN is_imported INTEGER NOT NULL DEFAULT 0;
-- The times of a node's record that were imported. What the node itself sends of them later is not counted again.
CREATE TABLE imported (node TEXT, start REAL, end REAL, UNIQUE (node, end, start));

PRAGMA user_version = 3;
COMMIT;
