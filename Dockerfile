FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY mahal mahal
RUN python -m venv /opt/mahal \
    && /opt/mahal/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home mahal && install -d -o mahal -g mahal /data
COPY --from=build /opt/mahal /opt/mahal
ENV PATH=/opt/mahal/bin:$PATH MAHAL_DATABASE=sqlite:////data/mahal.db
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["mahal", "serve", "--host", "0.0.0.0"]
