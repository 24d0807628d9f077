# Any Debian image with Node and npm will do as the base.
ARG BASE=node:24-slim

FROM ${BASE} AS build
RUN command -v g++ || (apt-get update && apt-get install -y --no-install-recommends g++)
COPY scripts/install-quic.sh /opt/ballast/scripts/
RUN test -e /usr/include/ngtcp2/ngtcp2_crypto_gnutls.h || sh /opt/ballast/scripts/install-quic.sh
WORKDIR /opt/ballast
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
RUN npm run build && node scripts/build-native.mjs --required --http3 && npm prune --omit=dev --ignore-scripts

FROM ${BASE}
WORKDIR /opt/ballast
COPY scripts/install-quic.sh scripts/
RUN ls /usr/lib/*/libngtcp2_crypto_gnutls.so.8 2>/dev/null || \
  (sh scripts/install-quic.sh libngtcp2-16 libngtcp2-crypto-gnutls8 libnghttp3-9 && rm -rf /var/lib/apt/lists/*)
COPY --from=build /opt/ballast/node_modules node_modules
COPY --from=build /opt/ballast/build/native build/native
COPY --from=build /opt/ballast/dist dist
COPY package.json ./
RUN node -e "import('./dist/net/quic/addon.js').then((quic) => quic.requireQuic())"
COPY config/ballast.yaml config/
COPY config/docker.yaml /etc/ballast/ballast.yaml
RUN ln -s /opt/ballast/dist/cli/main.js /usr/local/bin/ballast && install -d -o 65532 -g 65532 -m 700 /var/lib/ballast

# The one place that Ballast writes to: drains, ACME, the admin socket and large buffered bodies.
VOLUME /var/lib/ballast
ENV STATE_DIRECTORY=/var/lib/ballast RUNTIME_DIRECTORY=/var/lib/ballast TMPDIR=/var/lib/ballast
ENV BALLAST_READY_URL=http://127.0.0.1:9180/ready
# Nothing is installed over an image, so Ballast need not run from a copy of itself.
ENV BALLAST_RELEASE_DIR=off
WORKDIR /var/lib/ballast
USER 65532:65532
EXPOSE 8080 9180
HEALTHCHECK --interval=10s --timeout=3s --start-period=5s \
  CMD ["node", "-e", "fetch(process.env.BALLAST_READY_URL).then((answer) => process.exit(answer.ok ? 0 : 1), () => process.exit(1))"]
ENTRYPOINT ["ballast"]
CMD ["run"]
