FROM python:3.13-slim
RUN pip install --no-cache-dir "psycopg[binary,pool]~=3.2" "redis>=5"
WORKDIR /app
USER nobody
ENTRYPOINT ["python", "-u", "app.py"]
COPY . .
