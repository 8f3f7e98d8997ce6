-- All that a database stores. Everything else is a view of `events`.

CREATE TABLE events (seq BIGINT, time TIMESTAMP, type VARCHAR, key VARCHAR, data JSON, hash VARCHAR);
COMMENT ON TABLE events IS 'A verified line of the ledger, of any type.';
COMMENT ON COLUMN events.seq IS 'The line number, from 1. It gives the order.';
COMMENT ON COLUMN events.time IS 'The writer''s clock, in UTC. It may step back.';
COMMENT ON COLUMN events.type IS 'What happened, such as model.responded.';
COMMENT ON COLUMN events.key IS 'The step that the event belongs to, if any.';
COMMENT ON COLUMN events.data IS 'The content, as a JSON object.';
COMMENT ON COLUMN events.hash IS 'The SHA-256 that chains this line to the next.';

CREATE TABLE replay_state (
    bytes BIGINT, seq BIGINT, hash VARCHAR, checksums VARCHAR[], simulated BOOLEAN, loader VARCHAR,
    views VARCHAR
);
COMMENT ON TABLE replay_state IS 'One row: the part of the ledger that this database holds.';
COMMENT ON COLUMN replay_state.bytes IS 'The length of that part.';
COMMENT ON COLUMN replay_state.seq IS 'Its last event.';
COMMENT ON COLUMN replay_state.hash IS 'The hash of that event.';
COMMENT ON COLUMN replay_state.checksums IS 'An XXH3 hash of each block of that part, compared at each use.';
COMMENT ON COLUMN replay_state.simulated IS 'Whether the study, a reply that it used or an imported row is simulated.';
COMMENT ON COLUMN replay_state.loader IS 'The software that loaded the events.';
COMMENT ON COLUMN replay_state.views IS 'The SHA-256 of the SQL of the views.';
