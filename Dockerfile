FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile packaged --locked

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && install --directory --owner 10001 /data
COPY --from=build /source/target/packaged/doggedly /usr/local/bin/
USER 10001
ENV DOGGEDLY_LISTEN=0.0.0.0:7733 DOGGEDLY_DATA=/data DOGGEDLY_DATA_MUST_BE_MOUNTED=true
EXPOSE 7733
ENTRYPOINT ["doggedly"]
CMD ["serve"]
