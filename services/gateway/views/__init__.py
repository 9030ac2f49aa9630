"""How resources are picked and shown: pure functions of a world, be it live or past."""
