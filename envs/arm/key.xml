<mujoco model="key">
  <default>
    <!-- The margins of two shapes add up. At 2 mm each, the lock pushes the idle key off the goal. -->
    <geom type="box" condim="1" margin="0.001"/>
  </default>
  <worldbody>
    <body name="tool">
      <site name="heel" pos="0 0 -0.25" size="0.001"/>
      <site name="top" pos="0 0 0.05" size="0.001"/>
      <site name="side" pos="0.15 0 -0.1" size="0.001"/>
      <geom name="shaft" type="cylinder" fromto="0 0 -0.25 0 0 0.05" size="0.028" density="2000"/>
      <geom name="inner_bit" type="cylinder" pos="0 -0.028 -0.2375" size="0.028 0.0125" density="2000"/>
      <geom name="outer_bit" type="cylinder" pos="0 -0.056 -0.2375" size="0.028 0.0125" density="2000"/>
      <geom name="left_finger" type="capsule" fromto="-0.1 0.033 0 0.08 0.033 0" size="0.01"/>
      <geom name="right_finger" type="capsule" fromto="-0.1 -0.033 0 0.08 -0.033 0" size="0.01"/>
    </body>
    <body name="fixture">
      <!-- The top plate admits the key with its bit along +y. -->
      <geom pos="-0.216 0.3 -0.55" size="0.183 0.469 0.025"/>
      <geom pos="0.216 0.3 -0.55" size="0.183 0.469 0.025"/>
      <geom pos="0 0.0525 -0.55" size="0.033 0.2215 0.025"/>
      <geom pos="0 0.586 -0.55" size="0.033 0.183 0.025"/>
      <!-- The second plate leaves room to turn the bit towards +x. -->
      <geom pos="-0.216 0.3 -0.62" size="0.183 0.469 0.025"/>
      <geom pos="0.256 0.3 -0.62" size="0.143 0.469 0.025"/>
      <geom pos="0 0.0525 -0.62" size="0.033 0.2215 0.025"/>
      <geom pos="0 0.586 -0.62" size="0.033 0.183 0.025"/>
      <!-- The bit must turn to pass the ward, and turn back underneath it. -->
      <geom name="ward" pos="0 0.38 -0.648" size="0.183 0.025 0.002"/>
      <geom name="side_block" pos="-0.216 0.3 -0.6715" size="0.183 0.469 0.0205"/>
      <geom name="floor" pos="0 0.38 -0.695" size="0.183 0.15 0.002"/>
    </body>
  </worldbody>
</mujoco>
