// The work request that points a key at other memory, or marks it free.
// The layouts are mlx5_wqe_umr_ctrl_seg and mlx5_wqe_mkey_context_seg of <infiniband/mlx5dv.h>.
#include "standin.h"

enum { KEY_AT = 12, FLAGS_AT = 16, SLOTS_AT = 20, OFFSET_AT = 22, MASK_AT = 24 };
enum { FREE_AT = 64, RIGHTS_AT = 66, QPN_AT = 68, TAG_AT = 71, START_AT = 80, LENGTH_AT = 88, LIST_AT = 128, LOGGED_BYTES = 192 };
enum { MUST_BE_FREE = 0x20, INLINE = 0x80, IS_FREE = 0x40, ENTRY = 16, GROUP = 4, MAX_ENTRIES = 64, ANY_QP = 0xffffff };
enum { SETS_LENGTH = 1, SETS_START = 1 << 6, SETS_TAG = 1 << 13, SETS_QPN = 1 << 14, FIRST_RIGHT = 18, SETS_ATOMIC = 1 << 21, SETS_FREE = 1 << 29 };
enum { MODELLED = SETS_LENGTH | SETS_START | SETS_TAG | SETS_QPN | 15 << FIRST_RIGHT | SETS_FREE };

static uint32_t new_rights(uint32_t old, uint64_t mask, uint8_t bits) {
  static const uint32_t rights[] = {ACCESS(LOCAL_WRITE), ACCESS(REMOTE_READ), ACCESS(REMOTE_WRITE), ACCESS(REMOTE_ATOMIC)};
  for (int i = 0; i < 4; i++)
    if (mask >> (FIRST_RIGHT + i) & 1) old = (old & ~rights[i]) | (bits >> (3 + i) & 1) * rights[i];
  return old;
}

static int bind_list(struct key *key, const uint8_t *list, uint32_t slots, uint64_t start, uint64_t length) {
  struct entry entries[MAX_ENTRIES];
  uint32_t count = 0;
  for (; count < slots && big_endian(list, 4); list += ENTRY)
    entries[count++] = (struct entry){.size = big_endian(list, 4), .key = big_endian(list + 4, 4), .address = big_endian(list + 8, 8)};
  if (!count) return ERANGE;
  if (breaks(POOLED_BIND)) entries->size++, length++;
  if (breaks(POOLED_ANY_IOVA)) entries->address += start % PAGE - entries->address % PAGE;
  if (breaks(POOLED_NESTED) && key_find(entries->key) && key_find(entries->key)->kind != REGION) return EACCES;
  return key_relist(key, entries, count, length);
}

// Only the masked fields count, because libmlx5 leaves stale bytes in the others (providers/mlx5/qp.c, set_umr_mkey_seg).
// The key's old tag is not compared: UCX binds with tag 251 after an invalidation wrote 0 (ib_mlx5dv_md.c).
int umr_execute(uint32_t pdn, const uint8_t *request, size_t size) {
  uint64_t mask = big_endian(request + MASK_AT, 8);
  uint32_t slots = big_endian(request + SLOTS_AT, 2);
  if (LIST_AT + slots * ENTRY > size || !(request[FLAGS_AT] & INLINE) || big_endian(request + OFFSET_AT, 2)) return EINVAL;
  if (mask & ~(uint64_t)MODELLED || !(mask & SETS_FREE) || (mask & SETS_QPN && big_endian(request + QPN_AT, 3) != ANY_QP)) return EINVAL;
  struct key *key = key_at(big_endian(request + KEY_AT, 3));
  if (setting[NO_UMR] || failure_due(FAIL_UMR)) return EIO;
  if (!key || !key->room || key->pdn != pdn || slots % GROUP || slots > key->room) return EACCES;
  // DPDK binds nothing under the first bit (mlx5_regex_dev_probe), and Linux leaves the atomic right alone under the second
  // (hw/mlx5/umr.c, umr_check_mkey_mask). That the card refuses is inferred.
  if ((setting[NO_INDIRECT_UMR] && slots) || (setting[NO_ATOMIC_KSM] && mask & SETS_ATOMIC)) return EPERM;
  if (request[FLAGS_AT] & MUST_BE_FREE && !key->free) return EBUSY;
  bool freed = request[FREE_AT] & IS_FREE;
  if (freed && breaks(POOLED_INVALIDATE)) return 0;
  uint64_t length = mask & SETS_LENGTH ? big_endian(request + LENGTH_AT, 8) : key->length;
  uint64_t start = mask & SETS_START ? big_endian(request + START_AT, 8) : key->start;
  int error = freed ? key_relist(key, NULL, 0, 0) : bind_list(key, request + LIST_AT, slots, start, length);
  if (error) return error;
  key->free = freed;
  key->access = new_rights(key->access, mask, request[RIGHTS_AT]) | (breaks(POOLED_RIGHTS) ? key->access : 0);
  key->start = breaks(POOLED_HIGH_IOVA) ? start % (1ul << 57) : start;
  if (mask & SETS_TAG) key->value = (key->value & ~0xffu) | request[TAG_AT];
  if (!is_logging()) return 0;
  char hex[2 * LOGGED_BYTES + 1] = "";
  for (size_t i = 0; i < 2 * MIN(size, LOGGED_BYTES); i++) hex[i] = "0123456789abcdef"[request[i / 2] >> (i % 2 ? 0 : 4) & 15];
  log_event("\"event\":\"umr\",\"key\":%u,\"free\":%s,\"request_hex\":\"%s\"", key->value, freed ? "true" : "false", hex);
  return 0;
}
