CREATE TABLE orders (
    id uuid PRIMARY KEY,
    item text NOT NULL,
    placed timestamptz NOT NULL DEFAULT now()
);
