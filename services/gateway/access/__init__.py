"""Authorization: who the caller is, and what its role allows. What is not listed is refused."""
