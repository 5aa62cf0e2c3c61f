FROM node:24-bookworm AS build
WORKDIR /app
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
# The agent's commands run in this image, so add what they need.
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git tini \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node -m 700 /data /workspaces
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/migrations migrations
COPY --from=build /app/dist dist
USER node
ENV MIDTURN_HOST=0.0.0.0 MIDTURN_DATA_DIR=/data
VOLUME /data
EXPOSE 8787
HEALTHCHECK --interval=5s CMD ["curl", "-fsS", "http://127.0.0.1:8787/health"]
ENTRYPOINT ["tini", "--", "node", "dist/cli.js"]
CMD ["serve"]
