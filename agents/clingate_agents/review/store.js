// Keeps batches of the review in the browser, encrypted: storage_key.py says why.
// A batch is never overwritten, so two tabs cannot undo each other's work.
async function openStore(secret) {
  const bytes = Uint8Array.from(secret.match(/../g), (pair) => parseInt(pair, 16));
  const key = await crypto.subtle.importKey("raw", bytes, "AES-GCM", false, ["encrypt", "decrypt"]);
  const owner = hex(new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)));
  const result = (request) =>
    new Promise((resolve, reject) => {
      request.onsuccess = () => resolve(request.result);
      request.onerror = () => reject(request.error);
    });
  const opening = indexedDB.open("clingate-reviews", 1);
  opening.onupgradeneeded = () => opening.result.createObjectStore("batches");
  const database = await result(opening);
  const read = new Set();

  return {
    // Adds a batch, and removes the batches named in `instead`, all or nothing.
    async put(batch, instead = []) {
      const iv = crypto.getRandomValues(new Uint8Array(12));
      const sealed = await crypto.subtle.encrypt({ name: "AES-GCM", iv }, key, new TextEncoder().encode(JSON.stringify(batch)));
      const transaction = database.transaction("batches", "readwrite", { durability: "strict" });
      const batches = transaction.objectStore("batches");
      const name = `${owner}:${hex(iv)}`;
      batches.add({ name, iv, sealed }, name);
      for (const old of instead) batches.delete(old);
      await new Promise((resolve, reject) => {
        transaction.oncomplete = resolve;
        transaction.onabort = () => reject(transaction.error);
      });
      read.add(name);
    },

    // The batches that this page has not seen yet, or all of them. Each has its `name`.
    async get({ all = false } = {}) {
      const range = IDBKeyRange.bound(`${owner}:`, `${owner};`);
      const rows = await result(database.transaction("batches").objectStore("batches").getAll(range));
      const open = async ({ name, iv, sealed }) => {
        const text = new TextDecoder().decode(await crypto.subtle.decrypt({ name: "AES-GCM", iv }, key, sealed));
        read.add(name);
        return { ...JSON.parse(text), name };
      };
      return Promise.all(rows.filter((row) => all || !read.has(row.name)).map(open));
    },
  };
}
